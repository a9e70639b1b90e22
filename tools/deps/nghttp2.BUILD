load("@mooring_cc//:defs.bzl", "cc")

package(features = ["-layering_check"])

genrule(
    name = "version_header",
    srcs = [
        "debian/changelog",
        "lib/includes/nghttp2/nghttp2ver.h.in",
    ],
    outs = ["lib/includes/nghttp2/nghttp2ver.h"],
    cmd = """
        IFS='(.-' read -r _ major minor patch _ <$(location debian/changelog)
        sed -e "s/@PACKAGE_VERSION@/$$major.$$minor.$$patch/" \\
            -e "s/@PACKAGE_VERSION_NUM@/$$((major << 16 | minor << 8 | patch))/" \\
            $(location lib/includes/nghttp2/nghttp2ver.h.in) >$@
    """,
)

# Its symbols are hidden, so a shared library such as libcurl keeps the nghttp2 that it was built for.
cc.library(
    name = "nghttp2",
    srcs = glob([
        "lib/*.c",
        "lib/*.h",
    ]),
    hdrs = [
        "lib/includes/nghttp2/nghttp2.h",
        ":version_header",
    ],
    # The linker does not read this. It travels with the library for //tools/ship.
    additional_linker_inputs = ["debian/copyright"],
    copts = [
        "-fvisibility=hidden",
        "-w",
    ],
    includes = ["lib/includes"],
    linkstatic = True,
    local_defines = [
        "HAVE_ARPA_INET_H",
        "HAVE_CLOCK_GETTIME",
        "HAVE_DECL_CLOCK_MONOTONIC",
        "HAVE_NETINET_IN_H",
    ],
    visibility = ["//visibility:public"],
)
