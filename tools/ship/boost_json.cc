// Boost.JSON's compiled part, for the shared library.
#include <boost/json/src.hpp>
