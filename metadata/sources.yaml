# crm and erp start at the same time, so they share one DAG.
sources:
  - name: crm
    description: Customers, their loyalty tiers and their support tickets.
    connection: crm
    schedule: "0 2 * * *"
    owner: customer-data

  - name: erp
    description: Products, depots and stock.
    connection: erp
    schedule: "0 2 * * *"
    owner: supply-data
    max_parallel: 2  # the ERP's administrators allow two connections

  - name: shop
    description: The web shop's orders.
    connection: shop
    schedule: "0 * * * *"
    owner: sales-data

  - name: drop
    description: The bank's API and the parcel carrier's files, on weekdays.
    connection: drop
    schedule: "30 4 * * 1-5"
    owner: sales-data
