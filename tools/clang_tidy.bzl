"""clang-tidy as an aspect, so that Bazel caches the verdict on each file."""

def _flags(ctx, context):
    return (
        ctx.fragments.cpp.cxxopts +
        ["-D" + define for define in context.defines.to_list() + context.local_defines.to_list()] +
        ["-I" + path for path in context.includes.to_list()] +
        ["-iquote" + path for path in context.quote_includes.to_list()] +
        ["-isystem" + path for path in context.system_includes.to_list()] +
        [option for option in ctx.rule.attr.copts if option.startswith("-D")]
    )

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target or not hasattr(ctx.rule.files, "srcs"):
        return []
    context = target[CcInfo].compilation_context
    verdicts = []
    for source in ctx.rule.files.srcs:
        if not source.is_source or source.extension != "cc":
            continue
        verdict = ctx.actions.declare_file("%s.tidy/%s.ok" % (ctx.label.name, source.basename))
        ctx.actions.run_shell(
            command = 'clang-tidy-22 --quiet "$@" >%s 2>&1 || { cat %s; exit 1; }' % (verdict.path, verdict.path),
            arguments = ["--config-file=" + ctx.file._config.path, source.path, "--"] + _flags(ctx, context),
            inputs = depset([source, ctx.file._config], transitive = [context.headers]),
            outputs = [verdict],
            mnemonic = "ClangTidy",
            progress_message = "clang-tidy " + source.short_path,
            use_default_shell_env = True,
        )
        verdicts.append(verdict)
    return [OutputGroupInfo(clang_tidy = verdicts)]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {"_config": attr.label(default = Label("//:.clang-tidy"), allow_single_file = True)},
    fragments = ["cpp"],
)
