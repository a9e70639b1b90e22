"""The Bazel targets, label flags and macro that 0.1.0 offers to other workspaces."""

load("//tools:workspace.bzl", "mooring_workspace")

_TARGETS = [
    "//:agent",
    "//:approval",
    "//:certificate_manager",
    "//:deb",
    "//:mooring",
    "//:pods_client",
    "//:port_gate",
    "//:test_cluster",
]

_LABEL_FLAGS = [
    "//tools/deps:abseil",
    "//tools/deps:boost",
    "//tools/deps:boringssl",
    "//tools/deps:googletest",
    "//tools/deps:grpc",
    "//tools/deps:grpc_cpp_plugin",
    "//tools/deps:nghttp2",
    "//tools/deps:protobuf",
    "//tools/deps:protoc",
    "//tools/deps:re2",
    "//tools/deps:yaml_cpp",
]

def _analysis_test_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, "#!/bin/sh\n", is_executable = True)
    return [DefaultInfo(executable = script)]

# Bazel does the checking: it refuses this test if one of `targets` is missing or not visible.
_analysis_test = rule(
    implementation = _analysis_test_impl,
    attrs = {"targets": attr.label_list(allow_files = True)},
    test = True,
)

def released_targets_test(name):
    """A test that fails if anything above has gone. In another workspace, it must be public too.

    Args:
      name: the test's name.
    """
    if type(mooring_workspace) != "function":
        fail("mooring_workspace is no longer a macro")
    _analysis_test(
        name = name,
        size = "small",
        targets = [Label(label) for label in _TARGETS + _LABEL_FLAGS],
    )
