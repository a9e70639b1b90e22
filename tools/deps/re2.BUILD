load("@mooring_cc//:defs.bzl", "cc")

package(
    default_visibility = ["//visibility:public"],
    features = ["-layering_check"],
)

cc.library(
    name = "re2",
    srcs = glob([
        "re2/*.cc",
        "re2/*.h",
        "util/*.h",
    ]) + [
        "util/rune.cc",
        "util/strutil.cc",
    ],
    copts = ["-w"],
    linkstatic = True,
)
