# The compiler and libraries from conda-forge, for a machine without root:
#   micromamba create --file deploy/environment.yml && micromamba activate onset
#   cmake --preset release && cmake --build --preset release
name: onset
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cli11
  - cmake
  - cxx-compiler
  - eigen
  - ffmpeg
  - fftw
  - fmt
  - gnuplot
  - hdf5
  - libboost-devel
  - libgrpc
  - libhwy
  - libiconv
  - liblzf
  - libmatio
  - libprotobuf
  - libsodium
  - libsvm
  - libtiff
  - libzip
  - mimalloc
  - ninja
  - openssl
  - pkg-config
  - pugixml
  - re2
  - spdlog
  - sqlitecpp
  - tbb-devel
  - tomlplusplus
  - xbyak
  - zlib
  - zstd
