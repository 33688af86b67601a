// How a name that the CPU back end lacks is refused, at the line that uses it:
//
//   #define tex2D BRANCHSTAT_LACKS(textures, tex2D)
#pragma once

#define BRANCHSTAT_QUOTE(text) #text
#define BRANCHSTAT_LINE(line) BRANCHSTAT_QUOTE(line)

#define BRANCHSTAT_PRAGMA(text) _Pragma(#text)
#define BRANCHSTAT_DIAGNOSE(severity, text) BRANCHSTAT_PRAGMA(GCC severity #text)
#define BRANCHSTAT_LACKS(feature, name) \
  BRANCHSTAT_DIAGNOSE(error, the CPU back end lacks feature (name); run this kernel on a GPU) name
