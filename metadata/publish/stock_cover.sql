with stock as (
    select sku, sum(units) as units
    from dw.stock_count
    where counted_on = (select max(counted_on) from dw.stock_count)
    group by sku
),
sold as (
    select sku, sum(quantity) as units
    from dw.sale
    where day >= {{ window_end }} - interval '7 days'
    group by sku
)
select
    p.sku,
    p.name,
    coalesce(stock.units, 0) as units_in_stock,
    coalesce(sold.units, 0) as units_sold_last_week
from publish.dim_product as p
left join stock on stock.sku = p.sku
left join sold on sold.sku = p.sku
