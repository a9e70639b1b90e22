load("@mooring_cc//:defs.bzl", "cc")

package(
    default_visibility = ["//visibility:public"],
    features = ["-layering_check"],
)

cc.library(
    name = "nghttp2",
    srcs = glob([
        "lib/*.c",
        "lib/*.h",
    ]),
    copts = ["-w"],
    linkstatic = True,
    local_defines = [
        "HAVE_ARPA_INET_H",
        "HAVE_CLOCK_GETTIME",
        "HAVE_DECL_CLOCK_MONOTONIC",
        "HAVE_NETINET_IN_H",
        "HAVE_TIME_H",
    ],
)
