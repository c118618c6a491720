"""What modelers describe: sources, subject areas, entities, loads, types and schedules."""
