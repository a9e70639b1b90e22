load("@mooring_cc//:defs.bzl", "cc")

package(
    default_visibility = ["//visibility:public"],
    features = ["-layering_check"],
)

cc.library(
    name = "yaml_cpp",
    srcs = glob([
        "src/*.cpp",
        "src/*.h",
    ]),
    copts = ["-w"],
    linkstatic = True,
)
