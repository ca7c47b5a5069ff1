"""Programs that bring their own launchers, processes and output folders."""

import sys

from support.project import is_running


def test_a_hydra_app_needs_no_edit(project):
    project.write("conf/config.yaml", "seed: 0\nmodel: {width: 8}")
    project.write(
        "app.py",
        """
        import logging
        import hydra

        @hydra.main(config_path='conf', config_name='config', version_base=None)
        def main(config):
            logging.getLogger().info(f'val_loss: {config.model.width * config.seed}')

        main()
        """,
    )
    project.ledger("init", "app.py")
    project.edit("app.yaml", "[1, 2, 3, 4, 5]", "[1, 2]")
    project.ledger("run", "app.yaml")
    assert [record["val_loss"] for record in project.api.records("app")] == [8, 16]
    for (attempt,) in project.attempts("app"):
        assert sum(name.endswith(".hydra/overrides.yaml") for name in attempt["artifacts"]) == 1
    assert not (project.path / "outputs").exists()


def test_torchrun_with_two_ranks(project):
    project.write(
        "ranks.py",
        """
        import torch, torch.distributed as distributed
        distributed.init_process_group('gloo')
        total = torch.tensor(distributed.get_rank() + 1)
        distributed.all_reduce(total)
        if distributed.get_rank() == 0:
            print('total', int(total))
        distributed.destroy_process_group()
        """,
    )
    launch = "torchrun --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    file = project.study(
        command=f"{launch} --local-addr 127.0.0.1 ranks.py",
        seeds={"seed": 1},
        metrics_from={"score": r"total (\d+)"},
    )
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    project.ledger("run", file, env={"GLOO_SOCKET_IFNAME": loopback})
    assert project.api.records("study")[0]["score"] == 3


def test_data_loader_workers_are_seeded_and_do_not_outlive_their_cell(project):
    project.write(
        "loading.py",
        """
        import torch

        class Noise(torch.utils.data.Dataset):
            def __len__(self):
                return 8

            def __getitem__(self, index):
                return torch.rand(())

        def main(cell):
            global loader
            loader = torch.utils.data.DataLoader(Noise(), 2, num_workers=2, persistent_workers=True)
            total = sum(batch.sum() for batch in loader)
            return {'score': total, 'workers': [each.pid for each in loader._iterator._workers]}
        """,
    )
    file = project.study(run="loading:main", grid={"again": [1, 2]}, seeds={"seed": [1, 2]})
    project.ledger("run", file)
    records = project.api.records("study")
    first, second, first_again, second_again = (record["score"] for record in records)
    assert first == first_again != second == second_again
    assert not any(is_running(pid) for record in records for pid in record["workers"])
