rule draw_chains:
    """Trace and rank plots, also of a failed fit."""
    input:
        model=f"{MODEL}/{paths.MODEL}",
        fit=f"{MODEL}/{paths.FIT}",
    output:
        chains=f"{MODEL}/{paths.FIGURE_INDEX['chains']}",
        figures=join_paths(MODEL, paths.FIGURES["chains"]),
    log:
        "logs/{analysis}/{model}/draw_chains.log",
    localrule: True
    params:
        code=hash_layer("reporting"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_FIGURES),
    run:
        pipeline.run_step("models:write_figures", wildcards, input, output, log, threads)


rule draw_results:
    """The shares, the classification, the parameters and the tests."""
    input:
        model=f"{MODEL}/{paths.MODEL}",
        fit=f"{MODEL}/{paths.FIT}",
        result=f"{MODEL}/{paths.RESULT}",
    output:
        results=f"{MODEL}/{paths.FIGURE_INDEX['results']}",
        figures=join_paths(MODEL, pipeline.result_figures),
    log:
        "logs/{analysis}/{model}/draw_results.log",
    priority: 1
    localrule: True
    params:
        code=hash_layer("reporting"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_FIGURES),
    run:
        pipeline.run_step("models:write_figures", wildcards, input, output, log, threads)


rule draw_checks:
    """Prior and posterior predictive figures."""
    input:
        model=f"{MODEL}/{paths.MODEL}",
        fit=f"{MODEL}/{paths.FIT}",
        result=f"{MODEL}/{paths.RESULT}",
    output:
        checks=f"{MODEL}/{paths.FIGURE_INDEX['checks']}",
        figures=join_paths(MODEL, paths.FIGURES["checks"]),
    log:
        "logs/{analysis}/{model}/draw_checks.log",
    priority: 1
    localrule: True
    params:
        code=hash_layer("reporting"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_FIGURES),
    run:
        pipeline.run_step("models:write_figures", wildcards, input, output, log, threads)
