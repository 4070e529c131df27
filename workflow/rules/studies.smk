rule calibrate:
    """Simulation-based calibration of each main model. A failure keeps its tables and figure."""
    input:
        verdicts=expand(f"{MAIN}/{paths.VERDICT}", analysis=pipeline.fitted_analyses),
        files=expand(join_paths(MAIN, paths.CALIBRATION_FILES), analysis=pipeline.fitted_analyses),
    log:
        "logs/calibrate.log",
    retries: 0
    localrule: True
    run:
        pipeline.run_step("studies:report_verdicts", wildcards, input, output, log, threads)


rule calibration_batch:
    """Replicates that are simulated from the priors and fitted."""
    input:
        model=f"{MODEL}/{paths.MODEL}",
        program=get_program,
    output:
        batch="{analysis}/{model}/work/calibration-{start}-{stop}.json",
    log:
        "logs/{analysis}/{model}/calibration-{start}-{stop}.log",
    resources:
        mem_mb=scale_resource(1000, 500),
        runtime=estimate_calibration_minutes,
    params:
        code=hash_layer("analysis"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_CALIBRATION),
    run:
        pipeline.run_step("studies:save_calibration_batch", wildcards, input, output, log, threads)


rule write_calibration:
    """The ranks, the reliability curve and the verdict."""
    input:
        batches=list_replicate_batches("calibration"),
    output:
        verdict=f"{MODEL}/{paths.VERDICT}",
        files=join_paths(MODEL, paths.CALIBRATION_FILES),
    log:
        "logs/{analysis}/{model}/write_calibration.log",
    localrule: True
    params:
        code=hash_layer("reporting"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_FIGURES),
    run:
        pipeline.run_step("studies:write_calibration", wildcards, input, output, log, threads)


rule recover:
    """Model and parameter recovery of each main model, with the data's own trials."""
    input:
        verdicts=expand(f"{MAIN}/{paths.RECOVERY_SUMMARY}", analysis=pipeline.fitted_analyses),
        files=expand(join_paths(MAIN, paths.RECOVERY_FILES), analysis=pipeline.fitted_analyses),
    log:
        "logs/recover.log",
    localrule: True
    run:
        pipeline.run_step("studies:report_verdicts", wildcards, input, output, log, threads)


rule recovery_batch:
    """Replicates that are simulated from known classes and parameters, and fitted."""
    input:
        model=f"{MODEL}/{paths.MODEL}",
        fit=list_recovery_fit,
        program=get_program,
    output:
        batch="{analysis}/{model}/work/recovery-{start}-{stop}.json",
    log:
        "logs/{analysis}/{model}/recovery-{start}-{stop}.log",
    resources:
        mem_mb=scale_resource(1500, 1000),
        runtime=estimate_recovery_minutes,
    params:
        code=hash_layer("analysis"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_RECOVERY),
    run:
        pipeline.run_step("studies:save_recovery_batch", wildcards, input, output, log, threads)


rule write_recovery:
    """The confusion matrix, and the recovered against the true parameters."""
    input:
        model=f"{MODEL}/{paths.MODEL}",
        batches=list_replicate_batches("recovery"),
    output:
        summary=f"{MODEL}/{paths.RECOVERY_SUMMARY}",
        files=join_paths(MODEL, paths.RECOVERY_FILES),
    log:
        "logs/{analysis}/{model}/write_recovery.log",
    localrule: True
    params:
        code=hash_layer("reporting"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_FIGURES),
    run:
        pipeline.run_step("studies:write_recovery", wildcards, input, output, log, threads)


rule plan:
    """The probability of a decisive Bayes factor at each sample size."""
    input:
        list_planning_files,


rule planning_batch:
    """Studies of one size that are simulated from the assumed values and fitted."""
    input:
        program=get_program,
    output:
        batch="{analysis}/work/planning-{size}-{start}-{stop}.json",
    log:
        "logs/{analysis}/planning-{size}-{start}-{stop}.log",
    resources:
        mem_mb=scale_resource(1000),
        runtime=estimate_planning_minutes,
    params:
        code=hash_layer("analysis"),
        settings=pipeline.track_main_settings(dependencies.IGNORED_BY_PLANNING),
        data=pipeline.identify_data,
        versions=VERSIONS,
    run:
        pipeline.run_step("studies:save_planning_batch", wildcards, input, output, log, threads)


rule write_planning:
    """The table and the figure of the planned studies."""
    input:
        unpack(list_planning_batches),
    output:
        files=join_paths(ANALYSIS, paths.PLANNING_FILES),
    log:
        "logs/{analysis}/planning.log",
    localrule: True
    params:
        code=hash_layer("reporting"),
        settings=pipeline.track_main_settings({"calibration", "recovery", "variants"}),
    run:
        pipeline.run_step("studies:write_planning", wildcards, input, output, log, threads)
