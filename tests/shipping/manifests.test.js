// The files of deploy/ are valid, and agree with each other and with the server.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { parseAllDocuments } from "yaml";
import { BINARY, ROOT, startServer } from "../support/server.js";
import { until } from "../support/until.js";
import { APP, readCompose, run, runDocker } from "./setup.js";

const SHUTDOWN_SECONDS = 5;
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const DOCKERFILE = read("deploy/Dockerfile");
const portOf = (variable) => Number(DOCKERFILE.match(`${variable}=0.0.0.0:(\\d+)`)[1]);

const compose = await readCompose();
const objects = parseAllDocuments(await run("kustomize", ["build", "deploy/kubernetes"])).map((it) => it.toJS());
const object = (kind) => objects.find((it) => it.kind === kind && it.metadata.name === "lapps");
const settings = objects.find((it) => it.kind === "ConfigMap");
const pod = object("Deployment").spec.template;
const [container] = pod.spec.containers;

test("Swarm takes the Compose file", async () => {
  assert.match(await runDocker("docker", ["stack", "config", "--compose-file", "deploy/compose.yaml"]), /dnsrr/);
});

test("the grace periods outlast the drain", () => {
  const { environment, stop_grace_period } = compose.services.node;
  assert.ok(Number(stop_grace_period.match(/^(\d+)s$/)[1]) > Number(environment.LAPPS_DRAIN) + SHUTDOWN_SECONDS);
  assert.ok(pod.spec.terminationGracePeriodSeconds > Number(settings.data.LAPPS_DRAIN) + SHUTDOWN_SECONDS);
});

test("the Kubernetes objects find each other, and fit the image", () => {
  assert.deepEqual(object("Service").spec.selector, pod.metadata.labels);
  assert.deepEqual(object("PodDisruptionBudget").spec.selector.matchLabels, pod.metadata.labels);
  assert.equal(object("HorizontalPodAutoscaler").spec.scaleTargetRef.name, object("Deployment").metadata.name);
  assert.equal(container.envFrom[0].configMapRef.name, settings.metadata.name);

  const port = (name) => container.ports.find((it) => it.name === name).containerPort;
  assert.equal(port(object("Service").spec.ports[0].targetPort), portOf("LAPPS_LISTEN"));
  assert.equal(port(container.readinessProbe.httpGet.port), portOf("LAPPS_ADMIN"));
  assert.equal(pod.spec.securityContext.runAsUser, Number(DOCKERFILE.match(/^USER (\d+)/m)[1]));
});

test("durable rooms are where an upgrade leaves them", () => {
  const dataIn = (text) => dirname(text.match(/LAPPS_DATA=(\S+)/)[1]);
  assert.equal(dataIn(DOCKERFILE), DOCKERFILE.match(/^VOLUME (\S+)/m)[1]);
  const unit = read("packaging/lapps.service");
  assert.equal(dataIn(unit), `/var/lib/${unit.match(/^StateDirectory=(\S+)/m)[1]}`);

  const named = (kind) => objects.find((it) => it.kind === kind && it.metadata.name === "lapps-valkey");
  const { containers, volumes } = named("Deployment").spec.template.spec;
  for (const words of [compose.services.valkey.command, containers[0].args]) {
    assert.match(words.join(" "), /--appendonly yes/);
  }
  assert.ok(compose.services.valkey.volumes[0].source in compose.volumes);
  assert.ok(containers[0].args.includes(containers[0].volumeMounts[0].mountPath));
  assert.equal(volumes[0].persistentVolumeClaim.claimName, named("PersistentVolumeClaim").metadata.name);
});

test("the server answers each probe", async (t) => {
  const server = await startServer(t, "auto", APP, { args: ["--admin", "0"] });
  const admin = server.log.match(/http:\/\/127\.0\.0\.1:\d+/)[0];
  const probes = [container.startupProbe, container.livenessProbe, container.readinessProbe];
  for (const path of [...probes.map((probe) => probe.httpGet.path), DOCKERFILE.match(/:5084(\/\w+)/)[1]]) {
    await until(`${path} passes`, async () => (await fetch(admin + path)).ok);
  }
});

// It ignores those that it does not know, so a misspelt one would go unnoticed.
test("the server knows each variable", async () => {
  const known = [...(await run(BINARY, ["run", "--help"])).match(/LAPPS_\w+/g), "LAPPS_ADMIN_TOKEN"];
  const files = ["Dockerfile", "compose.yaml", "kubernetes/kustomization.yaml", "../packaging/lapps.default"];
  for (const file of files) {
    for (const name of read(`deploy/${file}`).match(/LAPPS_\w+/g)) assert.ok(known.includes(name), `${name} in ${file}`);
  }
});
