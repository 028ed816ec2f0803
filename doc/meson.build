docdir = get_option('datadir') / 'doc/rocegate'
install_subdir('.', install_dir: docdir / 'manual',
    strip_directory: true, exclude_files: 'meson.build', exclude_directories: 'man')
install_data('../CHANGELOG.md', '../SECURITY.md', install_dir: docdir)
# The pages link to each other and to the examples by the source's folders.
install_symlink('doc', pointing_to: 'manual', install_dir: docdir)
install_symlink('conf', pointing_to: 'examples', install_dir: docdir)
subdir('man')
