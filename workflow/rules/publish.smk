REPORT_INPUTS = dict(
    model=list_model_files(paths.MODEL),
    fit=list_model_files(paths.FIT),
    result=list_result_files(paths.RESULT),
    comparison=list_comparison_files(paths.COMPARISON),
    chain_figures=list_model_files(paths.FIGURE_INDEX["chains"]),
    result_figures=list_result_files(paths.FIGURE_INDEX["results"], paths.FIGURE_INDEX["checks"]),
    comparison_files=list_comparison_files(*paths.COMPARISON_FILES),
)
# An existing key is not declared. Snakemake deletes an output before its job, or with `update` restores it after a
# failure by a copy, which is not atomic.
MISSING_KEY = {} if Path(paths.PARTICIPANT_KEY).exists() else {"key": paths.PARTICIPANT_KEY}


rule write_report:
    """One page that needs no other file."""
    input:
        **REPORT_INPUTS,
    output:
        report=paths.REPORT,
        marker=paths.COMPLETE_REPORT_MARKER,
    log:
        paths.REPORT_LOG,
    localrule: True
    params:
        code=hash_layer("reporting"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_REPORT),
    run:
        pipeline.run_step("publish:write_report", wildcards, input, output, log, threads)


rule archive:
    """One file to publish. The participant key stays outside it."""
    input:
        **REPORT_INPUTS,
        posterior=list_model_files(paths.POSTERIOR),
    output:
        **MISSING_KEY,
        archive=paths.ARCHIVE,
    log:
        "logs/archive.log",
    priority: 1
    localrule: True
    params:
        code=dependencies.hash_package(),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_REPORT),
    run:
        pipeline.run_step("publish:write_archive", wildcards, input, output, log, threads)


rule mark_failure:
    """Once everything else is written, make the `onsuccess` hook exit with the cause of each failed fit."""
    input:
        list_results(),
        list_publication_files,
    output:
        paths.FAILURE_MARKER,
    log:
        "logs/mark_failure.log",
    localrule: True
    run:
        Path(output[0]).touch()
