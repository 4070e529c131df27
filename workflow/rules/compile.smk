rule compile:
    """Each Stan program that a model uses, once for all the analyses and variants."""
    input:
        METADATA_STAMP,
    output:
        program="programs/{program}",
    log:
        "logs/compile-{program}.log",
    priority: 3
    resources:
        mem_mb=scale_resource(4000),
        runtime=scale_resource(20),
    params:
        source=hash_program,
    run:
        pipeline.run_step("models:copy_program", wildcards, input, output, log, threads)
