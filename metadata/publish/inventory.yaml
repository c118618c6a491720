# These read entities of the sales area, so inventory publishes after it.
entities:
  - name: publish.stock_cover
    description: Each product's stock, beside what the last week sold.
    subject_area: inventory
    loads:
      - sql_file: stock_cover.sql

  - name: publish.reorder_list
    description: Products with less than a week's sales in stock.
    pattern: view
    subject_area: inventory
    loads:
      - sql: select * from publish.stock_cover where units_in_stock < units_sold_last_week

  - name: publish.stock_by_depot
    subject_area: inventory
    loads:
      - sql: |
          select s.counted_on, d.city as depot, sum(s.units) as units
          from dw.stock_count as s
          join dw.depot as d on d.depot_id = s.depot_id
          group by s.counted_on, d.city
