# kiln_embed(TARGET FOLDER) adds to TARGET the table that src/jit/embedded.hpp declares: each file below FOLDER with
# its text, its hash and the names that it includes. Run as a script, this file writes that table.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(kiln_embed target folder)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.cuh ${folder}/*.cu ${folder}/*.hpp ${folder}/*.h)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp)
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -Dfolder=${folder} "-Dfiles=${files}" -Doutput=${output} -P
              ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      COMMENT "Embedding the kernels' sources"
      VERBATIM)
    target_sources(${target} PRIVATE ${output})
    if(NOT MSVC)
      set_source_files_properties(${output} PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)
    endif()
  endfunction()
  return()
endif()

cmake_policy(VERSION 3.22)
set(rows "")
foreach(file ${files})
  file(RELATIVE_PATH name ${folder} ${file})
  file(READ ${file} text)
  string(SHA256 hash "${text}")
  string(REGEX MATCHALL "#[ \t]*include[ \t]*[<\"][^>\"\n]+" includes "${text}")
  list(TRANSFORM includes REPLACE "^[^<\"]*[<\"]" "")
  list(JOIN includes " " includes)
  # MSVC takes at most 16 KiB in one literal. Each piece ends with a line, so that no character is cut.
  set(literals "")
  while(NOT text STREQUAL "")
    string(SUBSTRING "${text}" 0 12000 piece)
    string(FIND "${piece}" "\n" end REVERSE)
    if(end GREATER 0)
      string(SUBSTRING "${piece}" 0 ${end} piece)
    endif()
    string(LENGTH "${piece}" length)
    string(SUBSTRING "${text}" ${length} -1 text)
    string(APPEND literals " R\"kiln_source(${piece})kiln_source\"")
  endwhile()
  string(APPEND rows "    {\"${name}\", \"${hash}\", \"${includes}\",${literals} \"\"sv},\n")
endforeach()

file(WRITE ${output} "#include \"jit/embedded.hpp\"

namespace kiln::jit {

using namespace std::string_view_literals;\nconstexpr EmbeddedFile files[] = {
${rows}};

std::span<const EmbeddedFile> embedded_files() { return files; }

}  // namespace kiln::jit
")
