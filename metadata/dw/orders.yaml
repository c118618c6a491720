entities:
  - name: dw.web_order
    pattern: merge
    key: [order_id]
    columns:
      order_id: bigint
      customer_id: bigint
      currency: varchar(3)
      status: text
      placed_at: timestamptz
    loads:
      - from: stage.shop_order
        map: {order_id: id}

  - name: dw.web_order_line
    pattern: append
    columns:
      order_id: bigint
      sku: text
      quantity: integer
      amount: {type: "decimal(14,2)", description: In the order's currency}
    loads:
      - from: stage.shop_order_line
        map: {amount: quantity * unit_price}

  - name: dw.exchange_rate
    pattern: merge
    key: [day, currency]
    loads:
      - from: stage.drop_rate

  - name: dw.delivery
    pattern: merge
    key: [order_id]
    loads:
      - from: stage.drop_delivery

  # It joins three sources, so it runs when its subject area publishes.
  - name: dw.sale
    description: Each order line up to the cutoff, in euros.
    subject_area: sales
    columns:
      day: date
      order_id: bigint
      customer_id: bigint
      customer_key: {type: varchar(32), description: The customer's version when the order was placed}
      sku: text
      quantity: integer
      revenue: decimal(14,2)
      cost: decimal(14,2)
    loads:
      - sql_file: sale.sql
    tests:
      - not_null: [revenue, cost]
      - references: {customer_key: dw.customer}
