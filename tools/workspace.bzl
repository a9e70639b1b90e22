"""The one macro that a WORKSPACE calls to build Mooring."""

load("@bazel_tools//tools/cpp:cc_configure.bzl", "cc_autoconf")
load("//tools/deps:repositories.bzl", "declare_repositories", "files_repository")

def _forwarders(rules):
    return "".join(["def %s(**kwargs):\n    native.%s(**kwargs)\n" % (rule, rule) for rule in rules])

_BUILT_IN_RULES = {
    "BUILD": "",
    "bzl_library.bzl": "def bzl_library(name, **kwargs):\n    native.filegroup(name = name)\n",
    "cc/BUILD": "",
    "cc/defs.bzl": _forwarders(["cc_library", "cc_toolchain", "cc_toolchain_suite"]),
    "python/BUILD": "",
    "python/defs.bzl": _forwarders(["py_binary", "py_library", "py_runtime", "py_test"]),
}

def _built_in(names):
    return {"@" + name: "@mooring_built_in_rules" for name in names if not native.existing_rule(name)}

# buildifier: disable=unnamed-macro
def mooring_workspace():
    """Declares the repositories that Mooring needs, keeping any that already exist."""
    declare_repositories(rules_cc = False, exists = native.existing_rule)

    # Three of Bazel 7's own repositories download rules_cc, rules_python and bazel_skylib, only to
    # load wrappers of rules that are built in. They get such wrappers from here instead, so that a
    # build needs no network. Those three names stay free for the workspace to define.
    if native.existing_rule("mooring_built_in_rules"):
        return
    files_repository(name = "mooring_built_in_rules", files = _BUILT_IN_RULES)
    if not native.existing_rule("local_config_cc"):
        cc_autoconf(name = "local_config_cc", repo_mapping = _built_in(["rules_cc"]))

    # Bazel keeps its own definitions of these two, and takes only the mappings.
    files_repository(name = "rules_java_builtin", repo_mapping = _built_in(["bazel_skylib", "rules_cc"]))
    files_repository(name = "bazel_tools", repo_mapping = _built_in(["rules_python"]))
