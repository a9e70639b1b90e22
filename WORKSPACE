workspace(name = "mooring")

load("//tools:workspace.bzl", "mooring_workspace")

mooring_workspace()

load("//tools/ship:arm64.bzl", "arm64_toolchain")

arm64_toolchain(name = "mooring_arm64")
