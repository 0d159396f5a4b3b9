name: Software developer
pages:
  - title: Project docs
    kind: folder
    paths: [context/docs]
synthesis:
  - Does it change a requirement or a constraint?
