global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # One job for each cluster. The rules take those whose names begin with "petrel".
  - job_name: petrel
    scheme: https
    tls_config:
      ca_file: ca.crt
    authorization:
      # From `petrel token create prometheus --read-only`.
      credentials_file: prometheus.token
    static_configs:
      - targets: ['10.0.0.1:7401', '10.0.0.2:7401', '10.0.0.3:7401']
