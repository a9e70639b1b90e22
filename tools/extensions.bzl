"""The module extension behind MODULE.bazel."""

load("//tools/deps:repositories.bzl", "declare_repositories")

def _libraries_impl(_):
    declare_repositories(rules_cc = True)

libraries = module_extension(implementation = _libraries_impl)
