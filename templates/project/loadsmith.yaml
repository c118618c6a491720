name: PROJECT_NAME
timezone: UTC  # of schedules, cutoffs and --at
promotion: [dev, test, prod]  # a release enters each only after the one before

# To share one model between people, name a database here:
# metadata_db: postgresql://modeler:${METADATA_PASSWORD}@metadata-db/metadata

# To release through Jenkins, fill these in and run `loadsmith jenkins sync`:
# releases: git@git.example.com:dw/PROJECT_NAME-releases.git
# jenkins:
#   url: https://jenkins.example.com
#   user: ${JENKINS_USER}
#   token: ${JENKINS_TOKEN}
#   repository: git@git.example.com:dw/PROJECT_NAME.git
