// This takes the place of an exception class that holds a std::string. Only Thrust's branches for the host throw it.
#pragma once
