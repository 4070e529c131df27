checkpoint fit:
    """Sample, check convergence, and score each participant. Only a converged fit is analysed."""
    input:
        model=f"{MODEL}/{paths.MODEL}",
        program=get_program,
    output:
        fit=f"{MODEL}/{paths.FIT}",
        status=f"{MODEL}/{paths.STATUS}",
    log:
        "logs/{analysis}/{model}/fit.log",
    priority: 3
    threads: get_chain_count
    resources:
        mem_mb=scale_resource(1500, 1000),
        runtime=scale_resource(15, 60),
    params:
        code=hash_layer("inference"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_FIT),
    run:
        pipeline.run_step("models:save_fit", wildcards, input, output, log, threads)


rule fit_one_class:
    """The main model with a single class, for the comparison."""
    input:
        model=f"{MAIN}/{paths.MODEL}",
        program=get_program,
    output:
        one_class_fit=f"{MAIN}/{paths.ONE_CLASS_FIT}",
    log:
        "logs/{analysis}/fit_one_class.log",
    priority: 2
    resources:
        mem_mb=scale_resource(1500, 1000),
        runtime=scale_resource(15, 60),
    params:
        code=hash_layer("analysis"),
        settings=pipeline.track_main_settings(dependencies.IGNORED_BY_FIT),
    run:
        pipeline.run_step("models:save_one_class_fit", wildcards, input, output, log, threads)


rule analyse:
    """Classification, Bayes factors with their extra fits, and checks."""
    input:
        model=f"{MODEL}/{paths.MODEL}",
        fit=f"{MODEL}/{paths.FIT}",
        program=get_program,
    output:
        result=f"{MODEL}/{paths.RESULT}",
    log:
        "logs/{analysis}/{model}/analyse.log",
    priority: 2
    resources:
        mem_mb=scale_resource(1500, 1000),
        runtime=scale_resource(30, 120),
    params:
        code=hash_layer("analysis"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_ANALYSIS),
    run:
        pipeline.run_step("models:save_result", wildcards, input, output, log, threads)


rule compare:
    """LOO, and each test under every model."""
    input:
        model=list_model_files(paths.MODEL),
        fit=list_model_files(paths.FIT),
        result=list_result_files(paths.RESULT),
        one_class_fit=f"{MAIN}/{paths.ONE_CLASS_FIT}",
    output:
        comparison=f"{ANALYSIS}/{paths.COMPARISON}",
    log:
        "logs/{analysis}/compare.log",
    priority: 2
    localrule: True
    params:
        code=hash_layer("analysis"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_ANALYSIS),
    run:
        pipeline.run_step("models:save_comparison", wildcards, input, output, log, threads)


rule write_posterior:
    """The draws for ArviZ, also of a failed fit."""
    input:
        model=f"{MODEL}/{paths.MODEL}",
        fit=f"{MODEL}/{paths.FIT}",
    output:
        posterior=f"{MODEL}/{paths.POSTERIOR}",
    log:
        "logs/{analysis}/{model}/write_posterior.log",
    localrule: True
    params:
        code=hash_layer("analysis"),
        settings=pipeline.track_settings(dependencies.IGNORED_BY_FIT),
    run:
        pipeline.run_step("models:write_posterior", wildcards, input, output, log, threads)
