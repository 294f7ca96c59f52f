# heal-label and its Label Studio for a team. Untested: see docs/serve.md.

name: heal-label

services:
  serve:
    build:
      context: ../..
      dockerfile_inline: |
        FROM python:3.14-slim
        COPY README.md pyproject.toml setup.cfg requirements.txt /source/
        COPY heal_label /source/heal_label
        COPY integrations /source/integrations
        COPY templates /source/templates
        RUN pip install --no-cache-dir --constraint /source/requirements.txt /source
        RUN useradd --create-home heal && install --directory --owner heal /workspace
        USER heal
        RUN python -m heal_label.integrations.label_studio.installation
        WORKDIR /workspace
    command:
      - sh
      - -c
      - test -f heal-label.toml || heal-label init; exec heal-label serve --shared --host 0.0.0.0
    environment:
      HEAL_LABEL_SECRET: ${HEAL_LABEL_SECRET:?Set it to a secret of 16 characters or more}
    ports:
      - 8080:8080  # Label Studio
      - 9090:9090  # uploads
    volumes:
      - workspace:/workspace
    init: true
    restart: unless-stopped

volumes:
  workspace:
