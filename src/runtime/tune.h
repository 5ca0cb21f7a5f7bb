#pragma once
#include <cstdlib>
#define TUNE(name, value) ([&] { static const char* text = std::getenv(name); static const int64_t parsed = text ? std::atoll(text) : 0; return text ? parsed : int64_t(value); }())
