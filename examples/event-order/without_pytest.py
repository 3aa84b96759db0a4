import dsh_tck

report = dsh_tck.run_suite("dsh-ref", select="queue.in-order")
print(report.verdict)

with dsh_tck.start_server("dsh-ref") as server:
    session = server.session()
    run = session.run("Write an essay.", dsh_tck.Reply("Once upo", length=True))
    print(run.answers, run.outcomes)
    print(session.event_types("turn/*", "step/*"))
