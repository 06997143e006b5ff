-- PostgreSQL's image runs this once, on an empty volume. The gateway's role is no superuser.
\set password `cat /run/secrets/database/value`
CREATE ROLE gateway LOGIN PASSWORD :'password';
CREATE DATABASE gateway OWNER gateway;
