load("@mooring_cc//:defs.bzl", "cc")

package(
    default_visibility = ["//visibility:public"],
    features = ["-layering_check"],
)

# The lite runtime, which is all that Mooring's schemas use.
cc.library(
    name = "protobuf",
    srcs = ["src/google/protobuf/%s.cc" % name for name in """
        any_lite arena arenastring arenaz_sampler extension_set generated_enum_util
        generated_message_tctable_lite generated_message_util implicit_weak_message
        inlined_string_field io/coded_stream io/strtod io/zero_copy_stream io/zero_copy_stream_impl
        io/zero_copy_stream_impl_lite map message_lite parse_context repeated_field
        repeated_ptr_field stubs/common stubs/int128 stubs/status stubs/stringpiece
        stubs/stringprintf stubs/structurally_valid stubs/strutil wire_format_lite
    """.replace("\n", " ").split(" ") if name],
    copts = ["-w"],
    includes = ["src"],
    linkstatic = True,
    textual_hdrs = glob([
        "src/**/*.h",
        "src/**/*.inc",
    ]),
)
