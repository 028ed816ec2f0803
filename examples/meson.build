# It uses an installed rocegate, or else a copy in subprojects/rocegate.
project('restamp', 'cpp', default_options: ['cpp_std=c++20'])
executable('restamp', 'restamp.cpp', dependencies: dependency('rocegate', fallback: 'rocegate'))
