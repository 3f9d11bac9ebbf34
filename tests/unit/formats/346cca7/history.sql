BEGIN TRANSACTION;
CREATE TABLE muster_gaps (cluster TEXT NOT NULL, start_time BIGINT NOT NULL, end_time BIGINT NOT NULL,
        reason TEXT NOT NULL, PRIMARY KEY (cluster, end_time));
INSERT INTO "muster_gaps" VALUES('lab',1700000000,1700000660,'A poll was slow.');
CREATE TABLE muster_job_nodes (cluster TEXT NOT NULL, job_id TEXT NOT NULL, submit_time BIGINT NOT NULL,
        node TEXT NOT NULL, PRIMARY KEY (cluster, job_id, submit_time, node));
INSERT INTO "muster_job_nodes" VALUES('lab','1',1699996400,'c1');
INSERT INTO "muster_job_nodes" VALUES('lab','2',1699999910,'c1');
CREATE TABLE muster_job_runs (cluster TEXT NOT NULL, job_id TEXT NOT NULL, submit_time BIGINT NOT NULL,
        state TEXT NOT NULL, label TEXT, name TEXT, user_name TEXT, account TEXT, partition_name TEXT, nodes TEXT,
        cpus BIGINT, memory_bytes BIGINT, gpus BIGINT, eligible_time BIGINT, start_time BIGINT NOT NULL,
        end_time BIGINT, exit_code BIGINT, PRIMARY KEY (cluster, job_id, submit_time));
INSERT INTO "muster_job_runs" VALUES('lab','1',1699996400,'completed','1','job1','ann','lab','all','c1',2,1073741824,1,1699996400,1699996400,1700000000,0);
INSERT INTO "muster_job_runs" VALUES('lab','2',1699999910,'running','2','job2','ann','lab','all','c1',2,1073741824,1,1699999910,1699999940,NULL,NULL);
CREATE TABLE muster_node_samples (cluster TEXT NOT NULL, time BIGINT NOT NULL, node TEXT NOT NULL,
        state TEXT NOT NULL, reason TEXT NOT NULL, load DOUBLE PRECISION, cpus BIGINT, allocated_cpus BIGINT,
        memory_bytes BIGINT, allocated_memory_bytes BIGINT, free_memory_bytes BIGINT,
        PRIMARY KEY (cluster, node, time));
INSERT INTO "muster_node_samples" VALUES('lab',1700000000,'c1','drained','fan',1.5,8,0,4294967296,0,1073741824);
INSERT INTO "muster_node_samples" VALUES('lab',1700000660,'c1','drained','fan',1.5,8,0,4294967296,0,1073741824);
CREATE TABLE muster_polls (cluster TEXT NOT NULL, time BIGINT NOT NULL,
        cpus BIGINT NOT NULL, allocated_cpus BIGINT NOT NULL, unavailable_cpus BIGINT NOT NULL, gpus BIGINT NOT NULL, allocated_gpus BIGINT NOT NULL, pending_jobs BIGINT NOT NULL, running_jobs BIGINT NOT NULL, PRIMARY KEY (cluster, time));
INSERT INTO "muster_polls" VALUES('lab',1700000000,8,0,8,0,0,0,1);
INSERT INTO "muster_polls" VALUES('lab',1700000660,8,0,8,0,0,0,1);
CREATE TABLE muster_schema (version BIGINT NOT NULL);
INSERT INTO "muster_schema" VALUES(1);
CREATE INDEX muster_node_samples_time ON muster_node_samples (time);
CREATE INDEX muster_node_samples_trouble ON muster_node_samples (cluster, time) WHERE state IN ('draining', 'drained', 'down');
CREATE INDEX muster_job_runs_end ON muster_job_runs (cluster, end_time);
CREATE INDEX muster_job_nodes_node ON muster_job_nodes (cluster, node);
COMMIT;
