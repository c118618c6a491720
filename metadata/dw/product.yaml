entities:
  - name: dw.product
    description: Each version of each product, with its prices.
    pattern: history
    key: [sku]
    columns:
      sku: text
      name: text
      category: text
      list_price: decimal(10,2)
      unit_cost: decimal(10,2)
    loads:
      - sql: |
          select p.sku, p.name, c.name as category, p.list_price, p.unit_cost
          from stage.erp_product as p
          left join stage.erp_category as c on c.id = p.category_id
    tests:
      - not_null: [category]
        severity: warn

  - name: dw.depot
    pattern: merge
    key: [depot_id]
    columns: {depot_id: integer, city: text}
    loads:
      - from: stage.erp_depot
        map: {depot_id: id}

  - name: dw.stock_count
    description: Every night's stock, kept.
    pattern: append
    loads:
      - from: stage.erp_stock
