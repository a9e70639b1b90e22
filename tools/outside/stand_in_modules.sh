# shellcheck shell=bash
# Replaces the modules that Bazel 7 and Mooring take from the Bazel Central Registry, so that
# MODULE.bazel can be tested without a network. Only rules_cc has content: Bazel's built-in rules.

echo "common --noenable_workspace" >>.bazelrc
modules=$PWD/../modules
for module in apple_support buildozer platforms protobuf rules_cc rules_java rules_license rules_proto rules_python zlib; do
  mkdir -p "$modules/$module"
  echo "module(name = \"$module\")" >"$modules/$module/MODULE.bazel"
  touch "$modules/$module/BUILD"
  echo "common --override_module=$module=$modules/$module" >>.bazelrc
done
cp -r "$("$(dirname "${BASH_SOURCE[0]}")/../bazel" --max_idle_secs=1 info --noenable_bzlmod --enable_workspace install_base)"/platforms "$modules"
echo 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")' >>"$modules/platforms/MODULE.bazel"

mkdir -p "$modules/rules_cc/cc/common"
touch "$modules"/rules_cc/cc/{BUILD,common/BUILD}
for rule in cc_binary cc_library cc_test cc_toolchain cc_toolchain_suite; do
  echo "$rule = native.$rule"
done >"$modules/rules_cc/cc/defs.bzl"
echo 'common, info = cc_common, CcInfo' >"$modules/rules_cc/cc/common/built_in.bzl"
printf 'load(":built_in.bzl", "common")\ncc_common = common\n' >"$modules/rules_cc/cc/common/cc_common.bzl"
printf 'load(":built_in.bzl", "info")\nCcInfo = info\n' >"$modules/rules_cc/cc/common/cc_info.bzl"
