# Serves a saved model, with no torch. docs/deployment.md shows how to run it.
FROM python:3.11-slim
WORKDIR /opt/gapless
COPY requirements-run.txt ./
RUN pip install --no-cache-dir -r requirements-run.txt
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir --no-deps . && useradd --system gapless && install -d -o gapless /state
USER gapless
EXPOSE 8000
ENTRYPOINT ["gapless"]
CMD ["serve", "/model.gapless", "--host", "0.0.0.0"]
