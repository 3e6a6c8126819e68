"""Prints what oslo.policy says of each rule of each file, for each caller and target."""

import json
import sys
from pathlib import Path

from oslo_config import cfg
from oslo_policy import policy

asked = json.loads(Path(sys.argv[1]).read_text())
cfg.CONF([])
decisions = []
for file in asked["files"]:
    enforcer = policy.Enforcer(cfg.CONF, rules=policy.Rules.from_dict(file), use_conf=False)
    for name in file:
        for credentials, target in asked["cases"]:
            decisions.append(bool(enforcer.enforce(name, target, dict(credentials))))
print(json.dumps(decisions))
