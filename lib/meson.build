# Each library may use only those above it.
subdir('base')
subdir('wire')
subdir('policy')
subdir('cm')
subdir('qp')
subdir('datapath')
subdir('control')
subdir('traffic')
