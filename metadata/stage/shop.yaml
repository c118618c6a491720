entities:
  - name: stage.shop_order
    source: shop
    extract:
      table: web_order
      incremental: {column: updated_at, key: [id], lookback: 15m}
    columns:
      id: bigint
      customer_id: bigint
      currency: varchar(3)
      status: text
      placed_at: timestamptz
      updated_at: timestamptz

  - name: stage.shop_order_line
    source: shop
    extract:
      table: web_order_line
      incremental: {column: id, lookback: 100}  # lines never change, so they need no key
    columns:
      id: bigint
      order_id: bigint
      sku: text
      quantity: integer
      unit_price: decimal(10,2)
