"""A sparse coupling transform, which straightens the funnels and bends that hierarchical parameters make."""

from dataclasses import dataclass, field

import numpy as np

SATURATION = 3
"""A driver's influence levels off at about this many SDs, where few points inform it."""
MIN_CHI_SQUARED = 14
MIN_GAIN = 0.004
"""A coupling needs this significance, and this gain in mean log density."""


@dataclass(frozen=True)
class Coupling:
    """The mean of coordinate `driven` is quadratic in coordinate `driver`, and its log SD is linear in it."""

    driven: int
    driver: int
    regression: np.ndarray
    """The intercept, and the coefficients of the driver and of its saturated square."""
    log_scale_slope: float


@dataclass(frozen=True)
class CouplingTransform:
    """Acts on standardised coordinates. No coordinate both drives and is driven, so the order does not matter."""

    couplings: list[Coupling] = field(default_factory=list)

    def apply(self, points: np.ndarray, inverse: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the straightened points, or if `inverse` the bent ones, and the forward map's log Jacobian.

        The linear dependence stays in, for the proposal's correlation matrix.
        """
        result, log_jacobian = points.copy(), np.zeros(len(points))
        for each in self.couplings:
            driver, own = points[:, each.driver], points[:, each.driven]
            saturated = _saturate(driver)
            mean, linear = each.regression @ _build_features(driver, saturated), each.regression[1] * driver
            log_scale = each.log_scale_slope * saturated
            scale = np.exp(log_scale)
            result[:, each.driven] = mean + (own - linear) * scale if inverse else linear + (own - mean) / scale
            log_jacobian -= log_scale
        return result, log_jacobian


def _saturate(values: np.ndarray) -> np.ndarray:
    return SATURATION * np.tanh(values / SATURATION)


def _build_features(driver: np.ndarray, saturated: np.ndarray) -> np.ndarray:
    return np.array([np.ones(len(driver)), driver, saturated**2])


def _fit_coupling(
    coordinates: np.ndarray, saturated: np.ndarray, weight: np.ndarray, driven: int, driver: int
) -> tuple[Coupling, float]:
    """Return the weighted maximum-likelihood coupling, and its gain in mean log density over a linear one.

    `coordinates` and their `saturated` values are (dimension, count).
    """
    own, features = coordinates[driven], _build_features(coordinates[driver], saturated[driver])
    centred, slope = saturated[driver] - weight @ saturated[driver], 0.0
    for _ in range(4):
        precision = weight * np.exp(-2 * slope * centred)
        weighted = features * precision
        regression = np.linalg.lstsq(weighted @ features.T, weighted @ own)[0]
        squares = precision * (own - regression @ features) ** 2
        slope += float(np.clip(squares @ centred / squares.sum() / (2 * weight @ centred**2), -0.3, 0.3))
    linear_variance = 1 - (weight @ (own * coordinates[driver])) ** 2
    return Coupling(driven, driver, regression, slope), 0.5 * float(np.log(linear_variance / squares.sum()))


def fit_couplings(points: np.ndarray, weight: np.ndarray) -> CouplingTransform:
    """Return the couplings that stand out in standardised (count, dimension) `points`, the strongest first."""
    coordinates = np.ascontiguousarray(points.T)
    saturated = _saturate(coordinates)
    # Squares times third variables measure both a bend and a funnel. Their own skewness is the marginals' business.
    moment = ((saturated**2 - (saturated**2 @ weight)[:, None]) * weight) @ saturated.T
    np.fill_diagonal(moment, 0)
    effective_count, dimension = 1 / (weight @ weight), points.shape[1]
    strongest = np.argsort(-(moment**2), axis=None)[: 2 * dimension]
    pairs = [divmod(int(index), dimension) for index in strongest if effective_count * moment.flat[index] ** 2 > 8]
    candidates = {pair for i, j in pairs for pair in ((i, j), (j, i))}
    fitted = [_fit_coupling(coordinates, saturated, weight, *pair) for pair in sorted(candidates)]
    chosen: list[Coupling] = []
    for coupling, gain in sorted(fitted, key=lambda each: -each[1]):
        driven, drivers = {each.driven for each in chosen}, {each.driver for each in chosen}
        is_free = coupling.driven not in driven | drivers and coupling.driver not in driven
        if is_free and gain > max(MIN_GAIN, MIN_CHI_SQUARED / (2 * effective_count)):
            chosen.append(coupling)
    return CouplingTransform(chosen)
