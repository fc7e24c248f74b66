# onset_proto: the generated messages and services. onset_wire: what both ends do with them.

file(GLOB schemas CONFIGURE_DEPENDS onset/v1/*.proto)
set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
foreach(schema ${schemas})
  get_filename_component(stem ${schema} NAME_WE)
  set(base ${generated_dir}/onset/v1/${stem})
  set(outputs ${base}.pb.cc ${base}.pb.h)
  set(grpc_arguments)
  if(stem MATCHES "_service$")
    list(APPEND outputs ${base}.grpc.pb.cc ${base}.grpc.pb.h)
    set(grpc_arguments --grpc_out=${generated_dir}
        --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated_dir}
            ${grpc_arguments} ${schema}
    DEPENDS ${schema})
  list(APPEND generated ${outputs})
endforeach()

add_library(onset_proto STATIC ${generated})
target_include_directories(onset_proto SYSTEM PUBLIC ${generated_dir})
target_compile_options(onset_proto PRIVATE -O1)
target_link_libraries(onset_proto PUBLIC protobuf::libprotobuf gRPC::grpc++)

onset_add_library(onset_wire PUBLIC onset_base onset_proto
                  PRIVATE PkgConfig::zstd tomlplusplus::tomlplusplus)
