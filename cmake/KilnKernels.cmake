# What a library of kernels needs at build time. docs/libraries.md describes both functions. Run as a script, this file
# writes the C source that holds some files' bytes.

if(CMAKE_SCRIPT_MODE_FILE)
  cmake_policy(VERSION 3.22)
  # Defines `symbol` as the files' bytes and a NUL. An assembler takes in megabytes at once, where there is one to ask.
  function(define_bytes symbol)
    if(incbin)
      set(code "__asm__(\".pushsection .rodata\\n.hidden ${symbol}\\n.globl ${symbol}\\n${symbol}:\\n\"\n")
      foreach(file IN LISTS ARGN)
        string(REGEX REPLACE "([\\\"])" "\\\\\\\\\\\\\\1" quoted "${file}")
        string(APPEND code "        \".incbin \\\"${quoted}\\\"\\n\"\n")
      endforeach()
      string(APPEND code "        \".byte 0\\n.popsection\");\nextern const char ${symbol}[];\n")
    else()
      set(code "static const unsigned char ${symbol}[] = {")
      foreach(file IN LISTS ARGN)
        file(READ "${file}" bytes HEX)
        string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
        string(APPEND code "${bytes}\n")
      endforeach()
      string(APPEND code "0};\n")
    endif()
    file(APPEND "${output}" "${code}")
  endfunction()

  file(WRITE "${output}" "#include \"${name}.h\"\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n")
  set(count 0)
  if(cache)
    file(GLOB_RECURSE entries "${cache}/v1/entries/*.entry")
    foreach(entry IN LISTS entries)
      file(SIZE "${entry}" size)
      math(EXPR count "${count} + ${size}")
    endforeach()
    define_bytes(${name}_data ${entries})
    set(table "const void* const ${name} = ${name}_data;\nconst size_t ${name}_bytes = ${count};\n")
  else()
    set(rows "")
    foreach(folder IN LISTS folders)
      file(GLOB_RECURSE files RELATIVE "${folder}" "${folder}/*")
      foreach(file IN LISTS files)
        if(NOT DEFINED "seen ${file}")  # as among include folders, the first of one name wins
          set("seen ${file}" ON)
          define_bytes(${name}_${count} "${folder}/${file}")
          string(REGEX REPLACE "([\\\"?])" "\\\\\\1" quoted "${file}")
          string(APPEND rows "    {\"${quoted}\", (const char*)${name}_${count}},\n")
          math(EXPR count "${count} + 1")
        endif()
      endforeach()
    endforeach()
    set(table "const kiln_named_text ${name}[] = {\n${rows}};\nconst size_t ${name}_count = ${count};\n")
  endif()
  file(APPEND "${output}" "${table}#ifdef __cplusplus\n}\n#endif\n")
  return()
endif()

# Makes `folders` absolute, and sets `files` to all that they hold.
macro(_kiln_find_files)
  set(folders "")
  set(files "")
  foreach(folder IN LISTS given_FOLDERS)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS "${folder}/*")
    if(NOT found)
      message(FATAL_ERROR "${folder} holds no file; FOLDERS names the folders of your kernels' sources")
    endif()
    list(APPEND folders "${folder}")
    list(APPEND files ${found})
  endforeach()
endmacro()

# Adds NAME.h, with these declarations, and the source that the script above writes from `input`.
function(_kiln_add_bytes target name declarations helpers input)
  if(NOT name MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
    message(FATAL_ERROR "NAME must be a C identifier, and '${name}' is not")
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/kiln-embedded)
  file(CONFIGURE OUTPUT ${folder}/${name}.h @ONLY CONTENT [[
#pragma once
#include <kiln/kiln.h>
#ifdef __cplusplus
extern "C" {
#endif
@declarations@
#ifdef __cplusplus
}
@helpers@
#endif
]])
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(output ${folder}/${name}.cpp)
  if(NOT CXX IN_LIST languages)
    set(output ${folder}/${name}.c)
  endif()
  string(COMPARE EQUAL "${CMAKE_EXECUTABLE_FORMAT}" ELF incbin)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -Dname=${name} -Dincbin=${incbin} "-D${input}" -Doutput=${output} -P
            ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${ARGN}
    COMMENT "Embedding ${name}"
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

# kiln_embed_sources(TARGET NAME name FOLDERS folder...)
function(kiln_embed_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" NAME FOLDERS)
  if(given_UNPARSED_ARGUMENTS OR NOT given_FOLDERS)
    message(FATAL_ERROR "Write kiln_embed_sources(TARGET NAME name FOLDERS folder...)")
  endif()
  _kiln_find_files()
  set(name "${given_NAME}")
  _kiln_add_bytes(${target} "${name}" "extern const kiln_named_text ${name}[];\nextern const size_t ${name}_count;" "
#include <map>
#include <string>
inline std::map<std::string, std::string> ${name}_headers() {
  std::map<std::string, std::string> headers;
  for (size_t i = 0; i < ${name}_count; ++i) headers.emplace(${name}[i].name, ${name}[i].text);
  return headers;
}" "folders=${folders}" ${files})
endfunction()

# kiln_warm_kernels(TARGET GPUS gpu... [PTX gpu] [DRIVER version] [FOLDERS folder...] [RECORDS file...]
#                   [EMBED name] [DESTINATION folder] [KERNEL file argument...]...)
function(kiln_warm_kernels target)
  set(general "")
  set(kernels 0)
  foreach(word IN LISTS ARGN)
    if(word STREQUAL KERNEL)
      math(EXPR kernels "${kernels} + 1")
      set(kernel_${kernels} "")
    elseif(kernels GREATER 0)
      list(APPEND kernel_${kernels} "${word}")
    else()
      list(APPEND general "${word}")
    endif()
  endforeach()
  cmake_parse_arguments(given "" "PTX;DRIVER;EMBED;DESTINATION" "GPUS;FOLDERS;RECORDS" ${general})
  if(given_UNPARSED_ARGUMENTS OR NOT given_GPUS OR (kernels EQUAL 0 AND NOT given_RECORDS))
    message(FATAL_ERROR "kiln_warm_kernels needs GPUS, and RECORDS or a KERNEL, which comes last")
  endif()
  if(NOT KILN_PROGRAM)
    if(NOT TARGET kiln::program OR CMAKE_CROSSCOMPILING)
      message(FATAL_ERROR "kiln_warm_kernels runs the kiln program. Set KILN_PROGRAM to one that runs on this machine, "
                          "or KILN_BUILD_PROGRAM=ON before you fetch kiln")
    endif()
    set(KILN_PROGRAM $<TARGET_FILE:kiln::program>)
  endif()
  _kiln_find_files()

  # From an empty folder, so that it holds nothing out of date, and with no other cache to hit.
  set(cache ${CMAKE_CURRENT_BINARY_DIR}/${target}-kiln-cache)
  set(kiln ${CMAKE_COMMAND} -E env --unset=KILN_CACHE_READONLY --unset=KILN_CACHE_REMOTE --unset=KILN_COMPILE
           --unset=KILN_RECORD KILN_CACHE_SHIPPED=0 KILN_CACHE_DIR=${cache} KILN_CACHE_MAX_SIZE=1T ${KILN_PROGRAM})
  set(commands COMMAND ${CMAKE_COMMAND} -E rm -rf ${cache})
  list(JOIN given_GPUS , gpus)
  list(TRANSFORM given_DRIVER PREPEND --driver= OUTPUT_VARIABLE driver)
  list(TRANSFORM folders PREPEND -I OUTPUT_VARIABLE includes)
  foreach(record IN LISTS given_RECORDS)
    cmake_path(ABSOLUTE_PATH record)
    list(APPEND files "${record}")
    list(APPEND commands COMMAND ${kiln} warm --shared --strict --target ${gpus} ${driver} --replay "${record}")
  endforeach()
  foreach(number RANGE ${kernels})
    if(number EQUAL 0)
      continue()
    endif()
    list(POP_FRONT kernel_${number} name)
    unset(source)
    foreach(folder IN LISTS folders CMAKE_CURRENT_SOURCE_DIR)
      cmake_path(ABSOLUTE_PATH name BASE_DIRECTORY "${folder}" OUTPUT_VARIABLE path)
      if(NOT DEFINED source AND EXISTS "${path}")
        set(source "${path}")
      endif()
    endforeach()
    if(NOT DEFINED source)
      message(FATAL_ERROR "The KERNEL ${name} is in none of the FOLDERS, nor in ${CMAKE_CURRENT_SOURCE_DIR}")
    endif()
    list(APPEND files "${source}")
    set(compile ${kiln} compile "${source}" --shared ${driver} ${includes} ${kernel_${number}})
    # A kernel that requires a feature is for some of the GPUs alone.
    if("${kernel_${number}}" MATCHES "--require")
      list(APPEND commands COMMAND ${compile} --target ${gpus})
    else()
      list(APPEND commands COMMAND ${compile} --target ${gpus} --strict)
      if(given_PTX)
        list(APPEND commands COMMAND ${compile} --target ${given_PTX} -o ${cache}/last.ptx)
      endif()
    endif()
  endforeach()

  add_custom_command(OUTPUT ${cache}/done ${commands} COMMAND ${CMAKE_COMMAND} -E touch ${cache}/done
                     DEPENDS ${files} ${KILN_PROGRAM} COMMENT "Compiling the kernels of ${target}" VERBATIM)
  target_sources(${target} PRIVATE ${cache}/done)
  if(given_EMBED)
    _kiln_add_bytes(${target} "${given_EMBED}" "extern const void* const ${given_EMBED};\nextern const size_t ${given_EMBED}_bytes;"
                    "" "cache=${cache}" ${cache}/done)
  endif()
  if(given_DESTINATION)
    install(DIRECTORY ${cache}/v1/entries DESTINATION ${given_DESTINATION}/kiln-cache/v1)
  endif()
endfunction()
