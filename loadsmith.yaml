# The example warehouse: Kaamos Outdoor, a made-up retailer of hiking gear.
name: kaamos
timezone: Europe/Helsinki
promotion: [dev, test, prod]
