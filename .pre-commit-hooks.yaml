# It checks a whole folder, since a manifest may refer to its siblings. Name yours with `args: [-f, FOLDER]`.
- id: castctl-validate
  name: castctl validate
  entry: castctl validate
  language: system
  args: [-f, teams]
  pass_filenames: false
  always_run: true
