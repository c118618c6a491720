name: PROJECT_NAME
timezone: UTC  # of schedules, cutoffs and --at

# To share one model between people, name a database here:
# metadata_db: postgresql://modeler:${METADATA_PASSWORD}@metadata-db/metadata
