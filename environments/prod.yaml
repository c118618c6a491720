# What production might look like. Each ${NAME} is read on the worker, when it is used.
# The job fetch_rates reads the address of the bank's API from BANK_API.
warehouse: postgresql://etl:${DW_PASSWORD}@${DW_HOST}/dw
connections:
  crm: postgresql://etl:${CRM_PASSWORD}@${CRM_HOST}/crm
  erp: postgresql://etl:${ERP_PASSWORD}@${ERP_HOST}/erp
  shop: postgresql://etl:${SHOP_PASSWORD}@${SHOP_HOST}/shop
  drop: {files: /srv/incoming}
