subject_areas:
  - name: sales
    description: Revenue and margin by day and product.
    deadline: 7h
    owner: sales-data

  - name: inventory
    description: Stock against demand.
    deadline: 8h
    owner: supply-data

  - name: service
    description: Deliveries and support tickets.
    owner: customer-data
