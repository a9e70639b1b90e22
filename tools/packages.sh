# shellcheck shell=bash disable=SC2034
# The Debian packages that tools/setup installs.

# shellcheck disable=SC1091
case $(source /etc/os-release && echo "${ID:-} ${VERSION_ID:-}") in
  "debian 12") boost=1.81 gcc=12 promtool=prometheus ;;
  "debian 13") boost=1.83 gcc=14 promtool=promtool ;;
  *) boost='' gcc='' promtool='' ;;
esac

# What the program is linked with. --config=arm64 takes the same for that architecture.
LIBRARY_PACKAGES=(
  libabsl-dev "libboost$boost-dev" "libboost-json$boost-dev" libprotobuf-dev libre2-dev
  "libstdc++-$gcc-dev" libyaml-cpp-dev zlib1g-dev
)
BUILD_PACKAGES=(
  clang-19 debian-archive-keyring dpkg-dev g++ git jq libp11-kit-dev libtss2-dev lld-19 llvm-19 protobuf-compiler
)
TEST_PACKAGES=(
  clang-format-19 clang-tidy-22 libclang-rt-19-dev mypy shellcheck
  libc-ares-dev libgmock-dev libgrpc++-dev libgrpc-dev libgtest-dev libssl-dev protobuf-compiler-grpc
  iproute2 libseccomp2 mount openssl python3-grpcio python3-protobuf skopeo util-linux
  softhsm2 swtpm tpm2-openssl tpm2-tools
)
