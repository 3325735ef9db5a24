FROM python:3.15-slim AS build
COPY . /source
RUN python -m venv /opt/toolchat \
    && /opt/toolchat/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[cluster]"

FROM python:3.15-slim
COPY --from=build /opt/toolchat /opt/toolchat
RUN useradd --create-home --uid 1000 toolchat && install -d -o toolchat -m 700 /data /uploads
USER toolchat
ENV PATH=/opt/toolchat/bin:$PATH TOOLCHAT_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["toolchat"]
CMD ["serve", "--host", "0.0.0.0"]
