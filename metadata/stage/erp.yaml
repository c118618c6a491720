entities:
  - name: stage.erp_product
    source: erp
    extract: {table: product}
    columns:
      sku: text
      name: text
      category_id: integer
      list_price: decimal(10,2)
      unit_cost: decimal(10,2)

  - name: stage.erp_category
    source: erp
    extract: {table: category}
    columns: {id: integer, name: text}

  - name: stage.erp_depot
    source: erp
    extract: {table: depot}
    columns: {id: integer, city: text}

  - name: stage.erp_stock
    source: erp
    extract:
      # The source's own SQL, passed on as it is.
      sql: select sku, depot_id, units, counted_on from stock where units > 0
    columns:
      sku: text
      depot_id: integer
      units: integer
      counted_on: date
