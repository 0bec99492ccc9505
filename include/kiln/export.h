// KILN_API marks what the library exports. A caller on Windows needs no mark: the import library has a stub for each.
#ifndef KILN_EXPORT_H
#define KILN_EXPORT_H

#ifndef _WIN32
#define KILN_API __attribute__((visibility("default")))
#elif defined(KILN_BUILDING)
#define KILN_API __declspec(dllexport)
#else
#define KILN_API
#endif

#endif
