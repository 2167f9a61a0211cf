CREATE EXTENSION IF NOT EXISTS vector;

CREATE TABLE documents (
    id bigint PRIMARY KEY,
    tenant int NOT NULL,
    embedding vector(384) NOT NULL
);
